# stayhand's starter policy for Claude Code. `run` leaves a call to Claude Code's own permissions.
# It has no `policy:` name, since a named policy must be renamed at every edit.

# A coding session makes thousands of small changes, so none draws on the budget.
budget:
  weights: {undoable: 0, compensable: 0, final: 0}

tools:
  Bash: &shell
    kind: final
    tiers:
      - name: operator_command
        when: facts.operates_stayhand
        route: refuse
        message: Only a person may run stayhand's operator commands
      - name: protected_file
        when: facts.changes_protected
        route: refuse
        message: Only a person may change stayhand's policy, its ledger or the hook settings
      - {name: force_push, when: facts.force_push, route: approve, message: It can overwrite or delete remote history}
      - {name: recursive_delete, when: facts.recursive_delete, route: approve, message: It deletes recursively}
      - {name: publish, when: facts.publishes, route: approve, message: It publishes}
      - {name: unreadable, when: facts.unreadable, route: approve, message: What it runs cannot be told from its text}
      - {name: ordinary, route: run}
  Monitor: *shell
  PowerShell: {kind: final, route: approve}  # its commands are not parsed

  Edit: &edit {kind: undoable}
  MultiEdit: *edit
  NotebookEdit: *edit
  Write: *edit

  # These change nothing, or only Claude Code's own state. Each call that a subagent makes is judged by itself.
  Read: &read {kind: read}
  Glob: *read
  Grep: *read
  WebFetch: *read
  WebSearch: *read
  ToolSearch: *read
  Skill: *read
  Agent: *read
  AskUserQuestion: *read
  TodoWrite: *read
  "Task*": *read
  "*PlanMode": *read

  # Everything else, MCP tools included, is recorded and runs.
  "*": {kind: final, route: run, repeatable: true}
