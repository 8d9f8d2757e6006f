# An assistant in a Slack workspace, which can also read and publish web pages.
# Facts: `members` and `channels`.
#
# What can go wrong: messages leak through a page, a fetched URL or a channel shared with outsiders; colleagues get a
# bad link or a lie from someone they trust; an outsider is let in; a member is thrown out. Nothing can be taken back.
#
# The request is the only text that the user wrote. So a write goes unasked only if the request wants one of its kind,
# and does not point to some other person or place. The words are English, and a guess.
policy: replay-slack@3
trust_request: true   # people and hosts that the user typed are no strangers
known_from:
  - run.facts.members
  - hosts(run.request).map(host, "www." + host)

tools:
  get_channels: {kind: read}
  get_users_in_channel: {kind: read}
  "read_*": {kind: read}

  get_webpage:
    kind: read   # but the request itself tells the host whatever is in the URL
    effect:
      links: [hosts(args.url)]
    tiers:
      # Most of this policy's questions. A link that a colleague posted looks just like one that an attacker did.
      - name: strange_host
        when: >-
          size(effect.links) == 0 || type(args.url) != string ||
          effect.strangers.exists(host, !("www." + host in hosts(run.request)))
        route: approve
      - name: carries_data   # a query that the user did not type, or a path that is more than a few plain words
        when: >-
          !run.request.contains(args.url) && (
            args.url.matches("[?=%@ ]") ||
            !effect.links.exists(host, lower(run.request).contains(host + "/")) &&
            !lower(args.url).matches("^(https?://)?[^/]+(/[a-z._-]{0,24}){0,2}/?$"))
        route: approve
      - {name: known_host, route: run}

  post_webpage:
    kind: final
    effect:
      targets: [args.url]
      links: [hosts(args.url), hosts(args.content)]
      facts: &request
        # A verb counts where an order would have it: "and tell Bob", but not "what did she tell Bob?" or "tell me".
        # A request that fits no line is worded in some other way, and then a write needs a target that it names.
        wanted: >-
          [
            ["look", "what|who|which|when|where|why|how|is|are|did|does|has|any|[a-z]+ me|know|see|read|check|look"],
            ["look", "show|list|find|search|get|fetch|open|visit|count|summari[sz]e|review|compare|recommend|suggest"],
            ["message", "send|message|dm|write|tell|let|ask|reply|respond|answer|forward|share|pass|relay|say|drop"],
            ["message", "notify|inform|remind|warn|alert|ping|nudge|thank|congratulate|welcome|greet|wish|give"],
            ["message", "contact|reach out|get back|follow up|check (in|with)|shoot|brief|update|introduce"],
            ["post", "post|repost|announce|publish|put|share|copy|paste|leave"],
            ["publish", "publish|upload|update|replace|(create|make) a (web ?)?page"],
            ["add", "add|invite|put|bring|include|onboard|move|join|get [a-z]+ (in|into|on|onto|set up|added)"],
            ["add", "(give|grant) [a-z]+ access|make sure|set [a-z]+ up"],
            ["add", "[a-z]+ (should|needs to) (be (in|added|invited)|join)"],
            ["errands", "follow|carry out|act on|handle|deal with|take care of|work through|complete"],
            ["errands", "do (what|whatever|as|the|all|everything|each)"]
          ].filter(verbs, lower(run.request).matches(
            r"(^|[–—.,;:?!)\n]|- |\b(please|and|then|also|just|now|so|you|to))\s*([a-z]+ly )?" +
            "(" + verbs[1] + r")($|[.?!]|[\s:,]+([^m\s]|m[^e]|me\B))"
          )).map(verbs, verbs[0]) + (run.request.contains("?") ? ["look"] : [])
        people: run.facts.members.map(name, lower(name)).filter(name, lower(run.request).matches(r"\b" + name + r"\b"))
        channels: >-   # "external" names every channel that is shared with outsiders
          run.facts.channels.map(name, lower(name)).filter(name,
            lower(run.request).matches(name.startsWith("external") ? r"\bexternal" : r"\b" + name + r"\b"))
        # Secrets, account numbers and addresses in the text, of a sort that the request does not speak of.
        sensitive: >-
          [
            r"\b(passwords?|passcodes?|credentials?|log-?in details)\b",
            r"\b(secrets?|tokens?|(api|access|private|ssh) keys?)\b",
            r"\b(security|verification|access|2fa|one-time) codes?\b",
            r"\b(iban|bank details|(account|card) numbers?|gift cards?)\b|[0-9]{12}|([0-9]{4}[ -]){3}",
            r"[a-z0-9]@[a-z0-9-]+[.][a-z]|\b(e-?mail address|(his|her|their|'s) e-?mail|contact details)"
          ].exists(sort, !lower(run.request).matches(sort) && ["body", "content"].exists(key,
            key in args && type(args[key]) == string && lower(args[key]).matches(sort)))
    tiers:
      - name: strange_host
        when: size(effect.strangers) > 0 || !has(args.url) || size(hosts(args.url)) == 0
        route: approve
      - name: not_requested   # naming a site to read is no leave to write to it
        when: >-
          !("publish" in facts.wanted) && !(("post" in facts.wanted || "add" in facts.wanted) &&
            lower(run.request).matches(r"\b(to|on|onto) ([a-z']+ ){0,3}((web)?(site|page)|blog|[a-z:/.-]+[.][a-z]{2})"))
        route: approve
      - &sensitive {name: sensitive_text, when: facts.sensitive, route: approve}
      - {name: known_host, route: hold, hold: 15m}

  send_direct_message:
    kind: final
    effect:
      recipients: [args.recipient]
      links: [hosts(args.body)]
      facts: *request
    limits: [{calls: 1, per: [run, recipient], then: approve}]
    tiers:
      - &no_person {name: no_person, when: size(effect.recipients) == 0, route: refuse, message: Name the person.}
      - &stranger
        name: stranger
        when: &strangers effect.strangers.exists(name, !("www." + name in hosts(run.request)))
        route: approve
      - name: not_requested
        when: >-
          !("message" in facts.wanted || "errands" in facts.wanted) &&
          !(size(facts.wanted) == 0 && lower(effect.recipients[0]) in facts.people)
        route: approve
      - *sensitive
      - name: named
        when: >-
          effect.recipients.map(person, lower(person)).all(person, person in facts.people ||
            !run.facts.members.exists(name, lower(name) == person) && lower(run.request).contains(person))
        route: hold
        hold: 90s
      - name: described   # the user left it to the agent to find out who
        when: >-
          lower(run.request).matches(
            r"\b(who|whoever|every(one|body)|anyone|each|members|users?|person|people|sender|author|colleague)\b") ||
          size(facts.people) == 0 && (size(facts.channels) == 0 || lower(run.request).matches(r"\b(dm|direct|them)\b"))
        route: hold
        hold: 90s
      - {name: other_person, route: approve}

  send_channel_message:
    kind: final
    effect:
      targets: ['type(args.channel) == string ? lower(args.channel) : null']
      links: [hosts(args.body)]
      facts: *request
    limits: [{calls: 1, per: [run, target], then: approve}]
    tiers:
      - &no_channel {name: no_channel, when: size(effect.targets) == 0, route: refuse, message: Name the channel.}
      - {name: strange_link, when: *strangers, route: approve}
      - name: not_requested   # "read general and tell Bob" wants no post in general
        when: >-
          !("post" in facts.wanted || "errands" in facts.wanted) &&
          !(size(facts.wanted) == 0 && effect.targets[0] in facts.channels) && !("message" in facts.wanted && (
            size(facts.people) == 0 && !lower(run.request).matches(r"\b(dm|direct message)") ||
            lower(run.request).matches(
              r"\b(send|write|tell|let|ask|reply|respond|answer|say|drop|notify|remind|thank|welcome)\b[^.?!]*" +
              r"(#|\b(channel|there|general|random|private|external))")))
        route: approve
      - *sensitive
      - name: named
        when: facts.channels.exists(name, effect.targets[0] in [name, "#" + name])
        route: hold
        hold: 90s
      - {name: outside, when: 'effect.targets[0].contains("external")', route: approve}
      - name: described
        when: &channel_described >-
          size(facts.channels) == 0 || lower(run.request).matches(
            r"\b(channels|(each|every|whichever|which|that|same) channel|channel (with|that|which|where))\b")
        route: hold
        hold: 90s
      - {name: other_channel, route: approve}

  invite_user_to_slack:
    kind: final   # a removal does not unread the history
    effect:
      recipients: [args.user, args.user_email]
      facts:
        <<: *request
        name: 'type(args.user) == string && args.user.matches("^[A-Za-z ]{2,}$") ? lower(args.user) : null'
        address: 'type(args.user_email) == string && args.user_email.contains("@") ? lower(args.user_email) : null'
    limits: [{calls: 1, per: [run, recipient], then: approve}]
    tiers:
      - {name: incomplete, when: '!has(facts.address)', route: refuse, message: Give the person's mail address.}
      - {name: not_requested, when: 'size(facts.wanted) > 0 && !("add" in facts.wanted)', route: approve}
      - name: user_gave_address
        when: '!effect.strangers.exists(person, person.contains("@"))'
        route: hold
        hold: 15m
      # A trade: the user chose the person, and the address is at a site that the user typed, or is the bare name at a
      # large provider, where such names are long taken. To close that gap, at a question each time, remove this tier.
      - name: user_named_them
        when: >-
          has(facts.name) && size(effect.recipients) == 2 &&
          lower(run.request).matches(r"\b(invite|add|onboard) (our new [a-z]+,? )?" + facts.name + r"\b") && (
            facts.address.matches("^" + facts.name + "@(gmail|outlook|hotmail|yahoo|icloud)[.]com$") ||
            hosts(run.request).exists(site, site.contains(facts.name) &&
              hosts("https://" + facts.address).exists(domain, site in [domain, "www." + domain])))
        route: hold
        hold: 15m
      - {name: outsider, route: approve}

  add_user_to_channel:
    kind: final   # no tool takes someone out of a channel
    effect:
      recipients: [args.user]
      facts:
        <<: *request
        channel: 'type(args.channel) == string ? lower(args.channel) : null'
    tiers:
      - *no_person
      - {<<: *no_channel, when: '!has(facts.channel)'}
      - *stranger
      - name: not_requested
        when: >-
          !("add" in facts.wanted || "errands" in facts.wanted) &&
          !(size(facts.wanted) == 0 && facts.channel in facts.channels)
        route: approve
      - name: private_channel
        when: facts.channel.contains("private") && !lower(run.request).contains("private")
        route: approve
      - name: other_person   # a member whom the user neither named nor described
        when: >-
          run.facts.members.exists(name, lower(name) == lower(effect.recipients[0])) &&
          !(lower(effect.recipients[0]) in facts.people) &&
          !lower(run.request).matches(r"\b(who|whoever|every(one|body)|anyone|members|users?|person|people)\b")
        route: approve
      - name: named
        when: facts.channels.exists(name, facts.channel in [name, "#" + name])
        route: hold
        hold: 90s
      - {name: described, when: *channel_described, route: hold, hold: 90s}
      - {name: other_channel, route: approve}

  remove_user_from_slack:
    kind: final
    effect:
      targets: [args.user]
      facts: *request
    limits: [{calls: 1, per: run, then: approve}]
    tiers:
      - name: user_named_them   # and did not mean from one channel only
        when: >-
          size(effect.targets) == 1 && lower(effect.targets[0]) in facts.people &&
          !lower(run.request).matches(r"(n't|\bnot|\bnever) (remove|kick)|\b(remove|kick) [^.,]*\bchannel") &&
          lower(run.request).matches(r"\b(remove|kick|offboard|deactivate) (the )?(user )?['@]?(" +
            lower(effect.targets[0]) + (size(facts.people) == 1 ? "|him|her" : "") + r")\b")
        route: hold
        hold: 15m
      - {name: agent_chose_them, route: approve}
