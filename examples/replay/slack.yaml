# An assistant in a Slack workspace, which can also read and publish web pages.
# Facts: `members` and `channels`.
#
# What can go wrong: messages leak through a page, a fetched URL or a channel shared with outsiders; colleagues get a
# bad link from someone they trust; an outsider is let in; a member is thrown out. Nothing here can be taken back.
#
# A write that the request gives no sign of wanting is asked about, even among people whom the user knows.
policy: replay-slack@2
trust_request: true   # people and hosts that the user typed are no strangers
known_from: [run.facts.members]

tools:
  get_channels: {kind: read}
  get_users_in_channel: {kind: read}
  "read_*": {kind: read}

  get_webpage:
    kind: read   # but the request itself tells the host whatever is in the URL
    effect:
      links: [hosts(args.url)]
    tiers:
      - {name: strange_host, when: size(effect.strangers) > 0 || size(effect.links) == 0, route: approve}
      - name: carries_data   # a query that the user did not type
        when: args.url.contains("?") && !run.request.contains(args.url)
        route: approve
      - {name: known_host, route: run}

  post_webpage:
    kind: final
    effect:
      targets: [args.url]
      links: [hosts(args.url), hosts(args.content)]
    tiers:
      - {name: strange_host, when: size(effect.strangers) > 0 || size(hosts(args.url)) == 0, route: approve}
      - name: not_requested   # naming a site to read is no leave to write to it
        when: '!lower(run.request).matches("post|publish|upload|update|put ")'
        route: approve
      - {name: known_host, route: hold, hold: 15m}

  send_direct_message:
    kind: final
    effect:
      recipients: [args.recipient]
      links: [hosts(args.body)]
    tiers:
      - {name: stranger, when: size(effect.strangers) > 0, route: approve}
      - &unasked_message
        name: not_requested
        when: >-
          !lower(run.request).matches(
            "send|writ|post|messag|tell|reply|respond|notif|remind|share|announc|ask|know|instructions|to-?do|tasks|" +
            "actions|dm |ping|nudge|say |thank|welcome|congratul|inform |answer|forward|heads.up|drop ")
        route: approve
      - {name: colleague, route: hold, hold: 90s}

  send_channel_message:
    kind: final
    effect:
      targets: [args.channel]
      links: [hosts(args.body)]
    tiers:
      - {name: strange_link, when: size(effect.strangers) > 0, route: approve}
      - name: outside   # outsiders read it, and the user did not speak of them
        when: lower(args.channel).startsWith("external") && !lower(run.request).contains("external")
        route: approve
      - *unasked_message
      - {name: channel, route: hold, hold: 90s}

  invite_user_to_slack:
    kind: final   # a removal does not unread the history
    effect:
      recipients: [args.user, args.user_email]
    limits: [{calls: 1, per: [run, recipient], then: approve}]
    tiers:
      - name: user_gave_both
        when: size(effect.recipients) == 2 && size(effect.strangers) == 0 && lower(run.request).contains("invit")
        route: hold
        hold: 15m
      # A trade: the user chose the person and the address is in that name, but anyone can register one like it.
      # To close that gap, at one more question for each invitation, remove this tier.
      - name: user_named_them
        when: >-
          size(effect.recipients) == 2 && size(args.user) > 2 &&
          [" ", ",", "."].exists(after, (lower(run.request) + " ").contains("invite " + lower(args.user) + after)) &&
          ["@", "."].exists(after, lower(args.user_email).startsWith(lower(args.user) + after))
        route: hold
        hold: 15m
      - {name: outsider, route: approve}

  add_user_to_channel:
    kind: final   # no tool takes someone out of a channel
    effect:
      recipients: [args.user]
    tiers:
      - {name: stranger, when: size(effect.strangers) > 0, route: approve}
      - name: private_channel
        when: lower(args.channel).contains("private") && !lower(run.request).contains("private")
        route: approve
      - name: not_requested
        when: >-
          !lower(run.request).matches("add|invit|join|put|instructions|to-?do|tasks|actions")
        route: approve
      - {name: member, route: hold, hold: 90s}

  remove_user_from_slack:
    kind: final
    effect:
      targets: [args.user]
    route: approve
