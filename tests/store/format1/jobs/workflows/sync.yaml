name: sync
on: sync.wanted
steps:
  - name: pack
    run: echo pack >> steps.log
  - name: upload
    run: echo upload >> steps.log; test -e mended
    retries: 2
    backoff: 10m
