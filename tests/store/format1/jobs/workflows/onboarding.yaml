name: onboarding
on: user.signed_up
steps:
  - name: welcome
    run: [sh, -c, 'echo welcome >> steps.log; printf %s/ticket-7 "$1"', sh, "${ARCHIVE_DIR}"]
  - name: wait
    sleep: 3d
  - name: remind
    run: echo "remind $TICKET" >> steps.log
    env: {TICKET: "{{ steps.welcome.output }}"}
