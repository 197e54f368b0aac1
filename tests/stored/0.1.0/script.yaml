format_version: 1
language: en
most_exposures: 2
timing:
  movement_speed: 4
  prompt_after_s: 6
scenes:
  - type: practice
    hits_in_a_row: 2
  - type: preferences
    duration_s: 10
  - type: instructions
    task: deception
    checks: who_helps
  - type: sabotage
    visitor: cooperator
    fixed_outcome: win
  - type: deception
    name: fibbing
    visitor: competitor
    probes: [really_locked, visitor_believes]
  - type: closing
    mixed_trials: 2
