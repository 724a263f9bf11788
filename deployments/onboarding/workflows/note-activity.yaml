name: note-activity
on: user.active
steps:
  - name: note
    call: accounts:note_activity
