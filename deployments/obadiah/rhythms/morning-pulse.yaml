name: morning.pulse
period: daily
phase: "06:00"
timezone: Europe/Berlin
emits:
  signal: morning.pulse
  payload: {intent: morning brief}
catchup: fire_once
entrainment: null
