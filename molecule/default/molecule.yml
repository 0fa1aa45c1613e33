---
scenario:
  test_sequence:
    - destroy
    - create
    - prepare
    - check
    - verify verify_check.yml
    - converge
    - idempotence
    - verify
    - destroy
