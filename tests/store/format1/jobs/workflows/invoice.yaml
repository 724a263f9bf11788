name: invoice
on: order.paid
steps:
  - name: charge
    run: echo charge >> steps.log; echo 42
  - name: send
    run: echo "send $AMOUNT" >> steps.log; test -e mended
    env: {AMOUNT: "{{ steps.charge.output }}"}
on_failure:
  - name: alert
    run: echo alert >> steps.log
