"""The Python SDK's own server of skills: python skills_server.py FOLDER"""

import sys
from pathlib import Path

from mcp.extensions.skills.server import Skills
from mcp.server import MCPServer

MCPServer("skills", extensions=[Skills(Path(sys.argv[1]))]).run()
