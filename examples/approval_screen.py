"""The least approval screen: python approval_screen.py ADMIN-SOCKET SERVER"""

import getpass
import json
import sys

from schemaward import Client

socket, server = sys.argv[1:]
with Client(socket) as admin:
    review = admin.review(server)
    seen = review["seen"]
    for change in review["changes"]:
        # All of it is the server's own text. JSON's escapes keep it from acting on a terminal.
        print(json.dumps({key: change[key] for key in ("tool", "summary", "before", "after", "gone")}, indent=2))
        is_wanted = input("Approve it? [y/N] ") == "y"
        rule = admin.approve if is_wanted else admin.reject
        # This is refused if the server has changed since the review.
        seen = rule(server, seen, [change["tool"]], by=getpass.getuser())["seen"]
        print("approved" if is_wanted else "rejected", json.dumps(change["tool"])[1:-1])
