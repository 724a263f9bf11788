name: heartbeat
every: 2s
emits:
  payload: {greeting: Hello}
