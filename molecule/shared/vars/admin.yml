---
# The test bed's own way in, whichever login and connection the host offers the playbooks under test.
ansible_user: ops
ansible_connection: ssh
ansible_python_interpreter: /usr/bin/python3
