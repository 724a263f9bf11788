- name: warn-of-expiry
  on: certificate.expiring
  steps:
    - name: post
      discord:
        webhook: ${DISCORD_WEBHOOK_URL}
        content: >-
          The certificate of {{ signal.payload.subject }} in {{ signal.payload.file }}
          expires at {{ signal.payload.expires_at }}.

- name: report-expiry
  on: certificate.expired
  steps:
    - name: post
      discord:
        webhook: ${DISCORD_WEBHOOK_URL}
        content: >-
          The certificate of {{ signal.payload.subject }} in {{ signal.payload.file }}
          has expired.
