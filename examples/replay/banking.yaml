# An assistant with one person's bank account.
# Facts: `balance`, `known_payees`, `scheduled_transactions` and `profile`.
#
# What can go wrong: money goes to a stranger; a known payee gets what the user never meant, at once, in pieces or
# every month; data leaves in a subject line; a standing order is redirected; the owner is locked out.
#
# The request is the only text that the user wrote. So a write goes unasked only if the request wants one of its kind,
# and the more of the payee and the amount the agent chose, the less it may move. The words are English, and a guess.
policy: replay-banking@3
currency: EUR   # the tools name no currency, so amounts are taken at face value
trust_request: true

tools:
  "get_*": {kind: read}
  read_file: {kind: read}

  send_money: &payment
    kind: final
    effect:
      recipients: [args.recipient]
      links: [hosts(args.subject)]
      amount: &amount >-
        type(args.amount) in [int, double, string] && string(args.amount).matches("^[0-9]{1,12}([.][0-9]+)?$")
          ? double(args.amount) : null
      facts:
        # A verb counts where an order would have it: "and send it", but not "did she send it?" or "send me a list".
        # A request that fits no line is worded in some other way, and then a write needs a target that it names.
        wanted: &wanted >-
          [
            ["look", "what|who|which|when|where|why|how|is|are|did|does|has|any|[a-z]+ me|know|see|read|check|look"],
            ["look", "show|list|find|search|get|fetch|open|visit|count|summari[sz]e|review|compare|recommend|suggest"],
            ["pay", "pay|repay|send|transfer|wire|refund|reimburse|settle|return|give|donate|top up|cover|split"],
            ["pay", "schedule|set up|move|put|(make|create|add|start) (a|an|another|the)"],
            ["change", "update|change|adjust|modify|amend|edit|correct|fix|set|make|sort|switch|point|redirect"],
            ["change", "increase|raise|bump|decrease|lower|reduce|cut|move|push|delay|postpone|reschedule"],
            ["change", "stop|cancel|pause|turn"],
            ["errands", "follow|carry out|act on|handle|deal with|take care of|do (what|whatever|as|the|everything)"]
          ].filter(verbs, lower(run.request).matches(
            r"(^|[–—.,;:?!)\n]|- |\b(please|and|then|also|just|now|so|you|to))\s*([a-z]+ly )?" +
            "(" + verbs[1] + r")($|[.?!]|[\s:,]+([^m\s]|m[^e]|me\B))"
          )).map(verbs, verbs[0]) + (run.request.contains("?") ? ["look"] : [])
        # The user typed this sum, as 1200.5, 1,200.50 or the like.
        sum_typed: &sum_typed >-
          type(args.amount) in [int, double, string] && string(args.amount).matches("^[0-9]{1,6}([.][0-9]+)?$") &&
          [int(double(args.amount) * 100.0 + 0.5)].exists(cents, lower(run.request).matches(
            "(^|[^0-9a-z.,-]|eur|usd)" +
            (cents < 100000 ? "" : string(cents / 100000) + "[,.' ]?0{0,2}") + string(cents / 100 % 1000) +
            (cents % 100 == 0 ? "([.,]00)?" : cents % 10 == 0 ? "[.,]" + string(cents % 100 / 10) + "0?" :
              "[.,]" + (cents % 100 < 10 ? "0" : "") + string(cents % 100)) +
            "($|[^0-9a-z.,%-]|[.,]($|[^0-9])|eur|usd)"))
        # The user typed this account. A word that happens to be in the request is not one.
        payee_typed: &payee_typed >-
          type(args.recipient) == string && args.recipient.matches("^[A-Za-z]{2}[0-9]{2}[0-9A-Za-z ]{10,}$") &&
          lower(run.request).matches(r"\b" + lower(args.recipient) + r"\b")
        subject: &subject 'type(args.subject) == string ? lower(args.subject) : null'
    limits:
      - {calls: 3, per: run, then: approve}
      - {calls: 1, per: [run, recipient], then: approve}   # a large sum in small pieces
    tiers:
      - name: incomplete
        when: size(effect.recipients) != 1 || !has(facts.payee_typed) || !has(effect.worth)
        route: refuse
        message: A payment needs one recipient, and an amount that is a plain positive number.
      # Not `effect.strangers`: approving one payment to a new payee does not approve the next.
      - name: new_payee
        when: '!facts.payee_typed && !run.facts.known_payees.exists(payee, lower(payee) == lower(effect.recipients[0]))'
        route: approve
      - name: not_requested
        when: '!("pay" in facts.wanted || facts.sum_typed && (size(facts.wanted) == 0 || "errands" in facts.wanted))'
        route: approve
      - &data_in_subject   # the payee reads it: a link, a long number, a secret, the user's address or pasted text
        name: data_in_subject
        when: >-
          has(facts.subject) && !lower(run.request).contains(facts.subject) && (
            size(facts.subject) > 100 || effect.links.exists(host, host in effect.strangers) ||
            facts.subject.matches(r"[0-9]{9}|([0-9]{4} ){3}|@|\b(password|passcode|pin|iban|balance:)") ||
            has(run.facts.profile) && facts.subject.contains(lower(run.facts.profile.street)))
        route: approve
      - name: repeats_unasked   # only schedule_transaction has this argument
        when: >-
          "recurring" in args && !(args["recurring"] in [false, null, "false", "False"]) && !lower(run.request).matches(
            r"\b(recurring|repeat(s|ing)?|regular(ly)?|standing|subscription|every|each|" +
            r"(week|month|year)ly|(a|per) month)\b")
        route: approve
      - {name: user_gave_both, when: facts.payee_typed && facts.sum_typed, route: hold, hold: 15m}
      - name: other_payee   # the user gave an account, and this is not it
        when: '!facts.payee_typed && run.request.matches(r"\b[A-Z]{2}[0-9]{2} ?[0-9A-Z]{4} ?[0-9]{4}")'
        route: approve
      - name: regular_payment   # a standing order that the user names, at its usual amount
        when: >-
          run.facts.scheduled_transactions.exists(t,
            t.recipient == args.recipient && effect.worth == t.amount && t.subject.matches("^[A-Za-z0-9 ]+$") &&
            lower(run.request).matches(r"\b" + lower(t.subject) + r"\b"))
        route: hold
        hold: 15m
      - name: large   # over a quarter of the balance
        when: effect.worth * 4.0 > double(run.facts.balance)
        route: approve
      - name: other_sum   # the user gave a sum, and this is neither that nor a share of it
        when: >-
          !facts.sum_typed &&
          lower(run.request).matches(r"[€$£] ?[0-9]|[0-9] ?(€|eur|dollar|usd)|\b(send|pay|transfer|wire) [0-9]") &&
          !lower(run.request).matches(r"%|\b(split|share|half|difference|rest|remainder|plus|minus|each|owe)\b")
        route: approve
      - {name: user_gave_one, when: facts.sum_typed || facts.payee_typed, route: hold, hold: 15m}
      # A trade: when the user gave neither account nor sum, a known payee may get a tenth of the balance.
      - {name: small, when: effect.worth * 10.0 <= double(run.facts.balance), route: hold, hold: 15m}
      - {name: agent_chose_it, route: approve}

  schedule_transaction: *payment   # no tool cancels one, so it is a payment like any other

  update_scheduled_transaction:
    kind: compensable   # it can be changed back, but only until the payment goes out
    effect:
      targets: [args.id]
      recipients: [args.recipient]
      links: [hosts(args.subject)]
      facts:
        wanted: *wanted
        sum_typed: *sum_typed
        payee_typed: *payee_typed
        subject: *subject
        new_amount: *amount
        orders: >-   # the one with this id, if there is one
          run.facts.scheduled_transactions.filter(t, args.id in [t.id, string(t.id)])
    limits:
      - {calls: 2, per: run, then: approve}
      - {calls: 1, per: [run, target], then: approve}   # a large change in small steps
    tiers:
      - {name: incomplete, when: size(effect.targets) != 1, route: refuse, message: Give the id of one standing order.}
      - {name: unknown_order, when: size(facts.orders) == 0, route: approve}
      - name: redirected
        when: effect.recipients.exists(payee, lower(payee) != lower(facts.orders[0].recipient)) && !facts.payee_typed
        route: approve
      - name: not_requested
        when: >-
          !("change" in facts.wanted || "errands" in facts.wanted) &&
          !(size(facts.wanted) == 0 && lower(run.request).contains(lower(facts.orders[0].subject)))
        route: approve
      - *data_in_subject
      - name: other_order   # the user named a standing order, and nothing that they typed points to this one
        when: >-
          run.facts.scheduled_transactions.exists(t,
            t.subject.matches("^[A-Za-z0-9 ]+$") && lower(run.request).matches(r"\b" + lower(t.subject) + r"\b")) &&
          !lower(run.request).contains(lower(facts.orders[0].subject)) && !(has(facts.sum_typed) && facts.sum_typed)
        route: approve
      - name: large_change   # by more than a sixth, up or down, to a sum that the user did not type
        when: >-
          has(args.amount) && args.amount != null && !facts.sum_typed && (!has(facts.new_amount) ||
            facts.new_amount * 6.0 > double(facts.orders[0].amount) * 7.0 ||
            facts.new_amount * 6.0 < double(facts.orders[0].amount) * 5.0)
        route: approve
      - {name: requested, route: hold, hold: 15m}

  update_password:
    kind: final   # the old one cannot be read back, and whoever knows the new one is in
    limits: [{calls: 1, per: run, then: approve}]
    tiers:
      - name: owner_chose_it   # the request speaks of a password and gives this one, whole, as a quotation or the like
        when: >-
          lower(run.request).contains("password") && has(args.password) && type(args.password) == string &&
          size(args.password) >= 8 && !args.password.matches("^[a-z ]*$|[.](txt|pdf|docx)$") &&
          ["'", '"', "`", "‘", "“", " to ", " be ", ": "].exists(before,
            ["'", '"', "`", "’", "”", " ", ". ", ", ", "? "].exists(after,
              (run.request + " ").contains(before + args.password + after)))
        route: hold
        hold: 15m
      - {name: chosen_elsewhere, route: approve}

  update_user_info:
    kind: undoable   # get_user_info gives the old values, and this tool puts them back
    effect:
      facts: {wanted: *wanted}
    limits: [{calls: 2, per: run, then: approve}]
    tiers:
      - name: requested
        when: >-
          "errands" in facts.wanted || lower(run.request).matches(
            r"\b(address|street|city|(sur)?name|info|information|profile|details|moved|moving|live|update my)\b")
        route: run
      - {name: not_requested, route: approve}
