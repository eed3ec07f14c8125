import json
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TINY = ROOT / "tests" / "tiny_model.py"
ARMSDK = [sys.executable, "-m", "armsdk"]
BOARDS = ["corstone-300", "corstone-320"]


def read_json(path):
    return json.loads(Path(path).read_bytes())
