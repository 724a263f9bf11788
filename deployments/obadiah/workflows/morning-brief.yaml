name: morning-brief
on: morning.pulse
steps:
  - name: compose
    run: python3 compose_brief.py
    timeout: 2m
  - name: post
    discord:
      webhook: ${DISCORD_WEBHOOK_URL}
      content: "{{ steps.compose.output }}"
