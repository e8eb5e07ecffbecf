"""Reads JWTs, and checks them with openssl against the keys that an agent publishes."""

import base64
import json
import subprocess
from typing import Any

from harness import Agent

KEYS = "/.well-known/jwks.json"


def decode(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def key_id(jwt: str) -> str:
    return json.loads(decode(jwt.split(".")[0]))["kid"]


def verified_claims(agent: Agent, jwt: str) -> dict[str, Any]:
    signed, _, signature = jwt.rpartition(".")
    [key] = [each for each in agent.api(KEYS)["keys"] if each["kid"] == key_id(jwt)]
    fields = "".join(f"{name}=INTEGER:0x{decode(key[name]).hex()}\n" for name in ("n", "e"))
    agent.cluster.write("public.conf", f"asn1=SEQUENCE:rsa\n[rsa]\n{fields}")
    (agent.cluster.dir / "signature").write_bytes(decode(signature))
    subprocess.run("openssl asn1parse -noout -genconf public.conf -out public.der && "
                   "openssl dgst -sha256 -keyform DER -verify public.der -signature signature", shell=True,
                   input=signed.encode(), cwd=agent.cluster.dir, check=True, capture_output=True)
    return json.loads(decode(signed.split(".")[1]))
