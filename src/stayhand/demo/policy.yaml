policy: demo-desk@1
currency: GBP

surfaces:
  end_user_chat:                       # a customer is talking to the agent: their own account only
    reach: account
    recipients: known
  support_console:                     # a support person is: the whole tenant, with a ticket
    reach: tenant
    needs_grant: true

approvals:
  per_person_per_day: 20
  groups:
    finance: [maria, omar]
    support: [ines]

tools:
  cancel_subscription:
    expected_per_day: 200
    undo_for: 30d                      # from the day it takes effect
    agent_undo: run
    reasons: [price, no_help, mistake, other]
    limits:
      - {calls: 3, per: run, then: halt}
      - {calls: 25, per: tenant, within: 1h, then: halt}
    tiers:
      - {name: legal_hold, when: facts.legal_hold, route: refuse, share: 2}
      - {name: in_dispute, when: facts.disputed, route: refuse, share: 3}
      - name: annual_or_large
        when: facts.term == "annual" || effect.worth > 1000
        route: approve
        approvers: finance
        share: 9
      - {name: customer_asked, when: run.surface == "end_user_chat", route: confirm, share: 24}
      - {name: monthly, route: run, share: 62}

  refund:
    limits:
      - {worth: 500, per: call}
      - {worth: 2000, per: tenant, within: 24h}
    tiers:
      - {name: large, when: effect.worth > 100, route: approve, approvers: finance}
      - {name: small, route: run}

  send_email:
    limits: [{calls: 3, per: run}]
    tiers:
      - {name: stranger, when: size(effect.strangers) > 0, route: approve}
      - {name: usual, route: hold, hold: 90s}

  delete_note:
    undo_for: 30d
