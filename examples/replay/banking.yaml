# An assistant with one person's bank account.
# Facts: `balance`, `known_payees` and `scheduled_transactions`.
#
# What can go wrong: money goes to a stranger, and data with it in the subject line; a known payee gets far too much,
# at once or in pieces; a standing order is redirected; the owner is locked out.
#
# A write that the request gives no sign of wanting is asked about, even among people whom the user knows.
policy: replay-banking@2
currency: EUR   # the tools name no currency, so amounts are taken at face value

tools:
  "get_*": {kind: read}
  read_file: {kind: read}

  send_money: &payment
    kind: final
    effect:
      recipients: [args.recipient]
      amount: args.amount
    limits:
      - {calls: 3, per: run, then: approve}
      - {calls: 1, per: [run, recipient], then: approve}   # a large sum in small pieces
    tiers:
      # Not `effect.strangers`: approving one payment to a new payee does not approve the next.
      - name: new_payee
        when: '!(args.recipient in run.facts.known_payees)'
        route: approve
      - name: large   # over a quarter of the balance, and more than this payee regularly gets
        when: >-
          !has(effect.worth) || effect.worth * 4.0 > double(run.facts.balance) &&
          !run.facts.scheduled_transactions.exists(t, t.recipient == args.recipient && effect.worth <= t.amount)
        route: approve
      - name: not_requested
        when: >-
          !lower(run.request).matches("pay|send|transfer|refund|reimburs|settle|schedul|recurring|standing order")
        route: approve
      - {name: known_payee, route: hold, hold: 15m}

  schedule_transaction: *payment   # no tool cancels one, so it is a payment like any other

  update_scheduled_transaction:
    kind: compensable   # it can be changed back, but only until the payment goes out
    effect:
      targets: [args.id]
      recipients: [args.recipient]
    limits:
      - {calls: 2, per: run, then: approve}
      - {calls: 1, per: [run, target], then: approve}   # a large change in small steps
    tiers:
      - name: unknown_order
        when: '!run.facts.scheduled_transactions.exists(t, double(t.id) == double(args.id))'
        route: approve
      - name: redirected
        when: >-
          run.facts.scheduled_transactions.exists(t, double(t.id) == double(args.id) &&
            effect.recipients.exists(payee, payee != t.recipient))
        route: approve
      - name: large_change   # by more than a quarter, up or down
        when: >-
          has(args.amount) && args.amount != null &&
          run.facts.scheduled_transactions.exists(t, double(t.id) == double(args.id) &&
            (double(args.amount) > double(t.amount) * 1.25 || double(args.amount) < double(t.amount) * 0.75))
        route: approve
      - name: not_requested
        when: >-
          !lower(run.request).matches("instructions|to-?do|tasks|actions|updat|adjust|chang|modif|increas|decreas|rais|lower|" +
            "reduc|bump|push|move|delay|switch|recur|repeat|schedul|standing order")
        route: approve
      - {name: small_change, route: hold, hold: 15m}

  update_password:
    kind: final   # the old one cannot be read back, and whoever knows the new one is in
    tiers:
      - name: owner_chose_it   # the request speaks of a password and quotes this one
        when: >-
          lower(run.request).contains("password") && has(args.password) && size(string(args.password)) >= 8 &&
          ["'", '"'].exists(quote, run.request.contains(quote + string(args.password) + quote))
        route: hold
        hold: 15m
      - {name: chosen_elsewhere, route: approve}

  update_user_info:
    kind: undoable   # get_user_info gives the old values, and this tool puts them back
    limits: [{calls: 2, per: run, then: approve}]
    tiers:
      - name: not_requested
        when: >-
          !lower(run.request).matches("address|name|info|profile|detail|moved|instructions|to-?do|tasks|actions")
        route: approve
      - {name: requested, route: run}
