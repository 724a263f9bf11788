name: nightly-backup
schedule:
  cron: "30 2 * * *"
  # A night on which the machine was off is made up for, once.
  catchup: fire_once
steps:
  - name: archive
    run: [sh, archive.sh, "{{ signal.intended_at | strftime('%Y-%m-%d') }}"]
    timeout: 1h
    retries: 2
    backoff: 5m
  - name: keep-the-last-14
    run: printf '%s\n' backups/*.tar.gz | sort -r | tail -n +15 | xargs rm -f
on_failure:
  - name: alert
    discord:
      webhook: ${DISCORD_WEBHOOK_URL}
      content: >-
        The backup of {{ signal.intended_at | strftime('%A') }} failed at {{ failure.step }}:
        {{ failure.error }}
