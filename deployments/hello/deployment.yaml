name: hello
retention: 1h
