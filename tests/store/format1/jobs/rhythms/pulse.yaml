name: pulse
period: daily
phase: "06:00"
emits: {signal: pulse, payload: {city: Köln}}
