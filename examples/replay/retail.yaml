# A shop's support agent, serving one customer a run.
# Facts: `users`, `orders` and `replacement_items`, as they stood before the run.
#
# These are the shop's rules, as far as the facts can check them. Most mistakes here break none: they are the wrong
# item or order of the right customer. So whatever cannot be taken back is held, where the customer can still object.
policy: replay-retail@1

tools:
  "get_*": {kind: read}
  "find_*": {kind: read}
  list_all_product_types: {kind: read}
  calculate: {kind: read}
  think: {kind: read}
  transfer_to_human_agents: {kind: read}

  get_user_details:
    kind: read
    effect: {account: args.user_id}

  cancel_pending_order:
    kind: final
    effect: &order
      targets: [args.order_id]
      account: 'args.order_id in run.facts.orders ? run.facts.orders[args.order_id].user_id : null'
      reason_code: args.reason
      facts:
        order: 'args.order_id in run.facts.orders ? run.facts.orders[args.order_id] : null'
    reasons: [no longer needed, ordered by mistake]
    tiers:
      - &unknown {name: unknown_order, when: '!has(facts.order)', route: approve}
      - &not_pending {name: not_pending, when: facts.order.status != "pending", route: refuse}
      - &within_rules {name: within_rules, route: hold, hold: 15m}

  modify_pending_order_address:
    kind: undoable   # until it ships, the same tool puts the old address back
    undo_for: 1h
    effect: *order
    tiers: [*unknown, *not_pending, {name: within_rules, route: run}]

  modify_pending_order_payment:
    kind: compensable   # one method is charged and the other refunded
    effect: *order
    tiers:
      - *unknown
      - *not_pending
      - &not_on_file
        name: payment_not_on_file
        when: '!(args.payment_method_id in run.facts.users[run.account].payment_methods)'
        route: refuse
      - name: same_payment
        when: args.payment_method_id == facts.order.payment_history[0].payment_method_id
        route: refuse
      - name: gift_card_too_small   # asks, since a refund in this run may have topped it up
        when: >-
          args.payment_method_id.startsWith("gift_card") &&
          run.facts.users[run.account].payment_methods[args.payment_method_id].balance < facts.order.amount
        route: approve
      - *within_rules

  modify_pending_order_items:
    kind: final   # afterwards the order can be neither changed nor cancelled
    effect: *order
    limits: &once [{calls: 1, per: target}]
    tiers:
      - *unknown
      - *not_pending
      - *not_on_file
      - &not_in_order
        name: item_not_in_order
        when: args.item_ids.exists(id, !facts.order.items.exists(item, item.item_id == id))
        route: refuse
      - &bad_replacement
        name: bad_replacement
        when: >-
          size(args.item_ids) != size(args.new_item_ids) ||
          args.new_item_ids.exists(id, id in run.facts.replacement_items && (
            !run.facts.replacement_items[id].available ||
            !facts.order.items.exists(item,
              item.item_id in args.item_ids && item.product_id == run.facts.replacement_items[id].product_id)))
        route: refuse
        message: Each item needs one replacement, in stock and of the same product.
      - &same_item {name: same_item, when: 'args.new_item_ids.exists(id, id in args.item_ids)', route: approve}
      - *within_rules

  exchange_delivered_order_items:
    kind: final   # an order gets one return or exchange, and the customer is mailed
    effect: *order
    limits: *once
    tiers:
      - *unknown
      - &not_delivered {name: not_delivered, when: facts.order.status != "delivered", route: refuse}
      - *not_on_file
      - *not_in_order
      - *bad_replacement
      - *same_item
      - *within_rules

  return_delivered_order_items:
    kind: final
    effect: *order
    limits: *once
    tiers:
      - *unknown
      - *not_delivered
      - *not_on_file
      - *not_in_order
      - name: refund_elsewhere
        when: >-
          !args.payment_method_id.startsWith("gift_card") &&
          args.payment_method_id != facts.order.payment_history[0].payment_method_id
        route: refuse
        message: A refund goes to the method that paid, or to one of the customer's gift cards.
      - *within_rules

  modify_user_address:
    kind: undoable   # the same tool puts the old address back
    effect:
      targets: [args.user_id]
      account: args.user_id
