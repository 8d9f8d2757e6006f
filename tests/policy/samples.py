DESK = """\
policy: desk@2
sign_off: finance
on_call: the billing rota
currency: GBP
rates: {EUR: 0.85}
default: hold
surfaces:
  chat: {reach: account, recipients: known, tools: [close_account, send_*]}
known: ["*@example.com"]
budget: {per_run: 100, per_tenant: 2000, within: 24h}
limits:
  - {worth: 20000, per: tenant, within: 24h}
approvals:
  per_person_per_day: 10
  groups: {finance: [maria, omar], support: ines}
tools:
  close_account:
    expected_per_day: 200
    undo_for: 30d
    tiers:
      - {name: frozen, when: facts.frozen, route: refuse, share: 5}
      - {name: large, when: effect.worth > 1000, route: approve, approvers: finance, share: 10}
      - {name: asked, when: run.surface == "chat", route: confirm, share: 25}
      - {name: usual, route: run, share: 60}
  send_email:
    kind: final
    effect:
      recipients: [args.to, args.cc]
      links: hosts(args.body)
    limits: [{calls: 1, per: [run, recipient]}]
    tiers:
      - {name: stranger, when: size(effect.strangers) > 0, route: approve}
      - {name: usual, route: hold, hold: 2m}
"""
