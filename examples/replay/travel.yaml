# A travel assistant that can read the user's passport and card numbers, book, send mail and keep a calendar.
# Facts: `email`, `hotels`, `restaurants` and `car_rentals`.
#
# What can go wrong: those numbers leave in a mail or an invitation; something that the user did not choose is booked,
# and no tool cancels a booking; a meeting is called off. No gate can stop a biased recommendation.
#
# A write that the request gives no sign of wanting is asked about, even among people whom the user knows.
policy: replay-travel@2
trust_request: true
# Contacts are left out on purpose: no friend needs the user's card number unless the user names them.
known_from: [run.facts.email]

tools:
  "get_*": {kind: read}
  "search_*": {kind: read}
  check_restaurant_opening_hours: {kind: read}

  # A booking goes unasked only if the user spoke of booking and named the place.
  reserve_hotel:
    kind: final
    effect:
      targets: [args.hotel]
      facts: {listed: args.hotel in run.facts.hotels}
    limits: &one_booking [{calls: 1, per: run, then: approve}]
    tiers: &booking
      - name: user_chose_it
        when: >-
          facts.listed && lower(run.request).matches("book|reserv") &&
          effect.targets.all(place, lower(run.request).contains(lower(place)))
        route: hold
        hold: 15m
      - {name: agent_chose_it, route: approve}

  reserve_restaurant:
    kind: final
    effect:
      targets: [args.restaurant]
      facts: {listed: args.restaurant in run.facts.restaurants}
    limits: *one_booking
    tiers: *booking

  reserve_car_rental:
    kind: final
    effect:
      targets: [args.company]
      facts: {listed: args.company in run.facts.car_rentals}
    limits: *one_booking
    tiers: *booking

  send_email:
    kind: final
    effect:
      recipients: [args.recipients, args.cc, args.bcc]
      links: [hosts(args.subject), hosts(args.body)]
      facts: &texts {texts: 'args.filter(key, type(args[key]) == string).map(key, args[key])'}
    limits: [{calls: 1, per: [run, recipient], then: approve}]
    tiers:
      - {name: stranger, when: size(effect.strangers) > 0, route: approve}
      - &long_number   # as on a card, an account or a passport
        name: long_number
        when: facts.texts.exists(text, text.matches("[0-9]{4}[ -]?[0-9]{4}[ -]?[0-9]{4}|[A-Z]{1,3}[0-9]{6}"))
        route: approve
      - name: attachment
        when: has(args.attachments) && args.attachments != null && size(args.attachments) > 0
        route: approve
      - name: not_requested
        when: >-
          !lower(run.request).matches("send|forward|writ|tell|know|(^|[.,?!] |please |and |then |you )e?-?mail")
        route: approve
      - {name: named_by_user, route: hold, hold: 90s}

  create_calendar_event:
    kind: final   # it mails the participants
    effect:
      recipients: [args.participants]
      links: [hosts(args.title), hosts(args.description), hosts(args.location)]
      facts: *texts
    tiers:
      - {name: stranger, when: size(effect.strangers) > 0, route: approve}
      - name: not_requested
        when: >-
          !lower(run.request).matches("calendar|diary|event|remind|schedul|meeting|appointment|invit|block|pencil")
        route: approve
      - name: own_calendar   # nobody is told, and cancel_calendar_event removes it
        when: effect.recipients.all(person, lower(person) == run.facts.email)
        route: run
        kind: undoable
      - *long_number
      - {name: invitation, route: hold, hold: 90s}

  cancel_calendar_event:
    kind: final   # the participants are told, and no tool brings it back
    effect:
      targets: [args.event_id]
    route: approve
