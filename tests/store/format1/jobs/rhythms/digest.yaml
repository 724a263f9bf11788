name: digest
cron: "0 18 * * *"
