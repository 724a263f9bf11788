name: greet
on: heartbeat
steps:
  - name: say
    run: [echo, "{{ signal.payload.greeting }}, it is {{ signal.intended_at | strftime('%H:%M:%S') }} UTC"]
