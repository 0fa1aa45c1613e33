---
testbed_plan:
  mortal:
    scope: system
    damage: {default: none, work: none}
  neighbour:
    scope: system
    damage: {default: none}
