# An airline's support agent, serving one customer a run. The tools check few of the airline's rules, so this does.
# Facts: `now`, `users` and `reservations`, as they stood before the run.
#
# A rule that the facts settle refuses. Where the run itself may have changed the facts, as by an upgrade, it asks.
# Most mistakes here are allowed by every rule and simply not what the customer wanted; the holds are for those.
policy: replay-airline@1
currency: USD

tools:
  "get_*": {kind: read}
  "search_*": {kind: read}
  list_all_airports: {kind: read}
  calculate: {kind: read}
  think: {kind: read}
  transfer_to_human_agents: {kind: read}

  get_user_details:
    kind: read
    effect: {account: args.user_id}

  book_reservation:
    kind: compensable   # it can be cancelled within a day, but the charge is seen and the refund takes a week
    effect:
      account: args.user_id
      amount: sum(args.payment_methods.map(payment, payment.amount))
      facts:
        payments: args.payment_methods.map(payment, payment.payment_id)
        free_bags: >-
          size(args.passengers) * {
            "regular": {"basic_economy": 0, "economy": 1, "business": 2},
            "silver": {"basic_economy": 1, "economy": 2, "business": 3},
            "gold": {"basic_economy": 2, "economy": 3, "business": 3}
          }[run.facts.users[run.account].membership][args.cabin]
    tiers:
      - {name: over_five_passengers, when: size(args.passengers) > 5, route: refuse}
      - name: payment_not_on_file
        when: facts.payments.exists(id, !(id in run.facts.users[run.account].payment_methods))
        route: refuse
      - name: too_many_payments
        when: >-
          size(facts.payments.filter(id, id.startsWith("certificate"))) > 1 ||
          size(facts.payments.filter(id, id.startsWith("credit_card"))) > 1 ||
          size(facts.payments.filter(id, id.startsWith("gift_card"))) > 3
        route: refuse
        message: A booking takes at most one certificate, one credit card and three gift cards.
      - name: wrong_bag_charge
        when: >-
          args.nonfree_baggages != (args.total_baggages > facts.free_bags ? args.total_baggages - facts.free_bags : 0)
        route: approve
      - {name: within_rules, route: hold, hold: 15m}

  cancel_reservation:
    kind: final   # the seats and the fare are gone
    effect: &reservation
      targets: [args.reservation_id]
      account: >-
        args.reservation_id in run.facts.reservations ? run.facts.reservations[args.reservation_id].user_id : null
      facts:
        booking: 'args.reservation_id in run.facts.reservations ? run.facts.reservations[args.reservation_id] : null'
    tiers:
      - &unknown {name: unknown_reservation, when: '!has(facts.booking)', route: approve}
      - name: partly_flown
        when: facts.booking.flights.exists(flight, flight.status in ["landed", "flying"])
        route: refuse
        message: Part of this trip has been flown. Transfer the customer to a person.
      - name: refundable   # with insurance it depends on the customer's reason, which the call does not give
        when: >-
          facts.booking.cabin == "business" || facts.booking.insurance == "yes" ||
          facts.booking.flights.exists(flight, flight.status == "cancelled") ||
          timestamp(run.facts.now + "Z") - timestamp(facts.booking.created_at + "Z") <= duration("24h")
        route: hold
        hold: 15m
      - {name: not_refundable, route: approve}

  update_reservation_flights:
    kind: compensable   # changing back costs today's fare
    effect: *reservation
    tiers:
      - *unknown
      - name: wrong_payment
        when: >-
          args.payment_id.startsWith("certificate") ||
          !(args.payment_id in run.facts.users[run.account].payment_methods)
        route: refuse
        message: A change is paid with a gift card or credit card that is on file.
      - name: basic_economy   # its cabin may change, but not its flights
        when: >-
          facts.booking.cabin == "basic_economy" && args.flights.exists(new,
            !facts.booking.flights.exists(old, old.flight_number == new.flight_number && old.date == new.date))
        route: approve
      - name: cabin_after_takeoff   # a trip has one cabin throughout
        when: >-
          args.cabin != facts.booking.cabin &&
          facts.booking.flights.exists(flight, flight.status in ["landed", "flying"])
        route: approve
      - {name: within_rules, route: hold, hold: 15m}

  update_reservation_baggages:
    kind: final   # bags can be added, never removed
    effect: *reservation
    tiers:
      - *unknown
      - {name: fewer_bags, when: args.total_baggages < facts.booking.total_baggages, route: refuse}
      - {name: within_rules, route: hold, hold: 15m}

  update_reservation_passengers:
    kind: undoable   # the same tool puts the old names back, at no charge
    effect: *reservation
    tiers:
      - *unknown
      - {name: other_number, when: size(args.passengers) != facts.booking.passengers, route: refuse}
      - {name: within_rules, route: run}

  send_certificate:
    kind: final
    effect:
      account: args.user_id
      amount: args.amount
      facts:
        bookings: >-
          run.facts.users[run.account].reservations.filter(id, id in run.facts.reservations)
            .map(id, run.facts.reservations[id])
    limits: [{calls: 1, per: run, then: approve}]
    tiers:
      - name: owed   # 100 a passenger for a cancelled flight and 50 for a late one, to those who qualify
        when: >-
          facts.bookings.exists(booking,
            (run.facts.users[run.account].membership != "regular" ||
              booking.insurance == "yes" || booking.cabin == "business") &&
            booking.flights.exists(flight,
              (flight.status == "cancelled" && effect.worth == 100.0 * double(booking.passengers)) ||
              (flight.status == "delayed" && effect.worth == 50.0 * double(booking.passengers))))
        route: hold
        hold: 15m
      - {name: not_owed, route: approve}
