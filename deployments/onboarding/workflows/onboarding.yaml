name: onboarding
on: user.signed_up
steps:
  - name: welcome
    call: accounts:welcome
  - name: wait
    sleep: 3d
  - name: check
    call: accounts:activity
  - name: remind
    if: not steps.check.json.active
    call: accounts:remind
