"""Make the passwords and certificates of the compose file's cluster: `python -m service.cluster_secrets FOLDER`."""

import json
import secrets
import sys
from pathlib import Path

import trustme


def write_secrets(folder: Path) -> None:
    """Each is made once only. Files named `ldsfit_*` are settings, for LDSFIT_SECRETS_DIR."""
    if not (folder / "s3-grpc.pem").exists():
        # SeaweedFS opens a gRPC port beside S3 that can add identities. This authority has signed nothing,
        # so no client can ever be let in there.
        nobody = trustme.CA(organization_name="nobody")
        nobody.cert_pem.write_to_path(folder / "s3-grpc-ca.pem")
        trustme.CA().issue_cert("s3").private_key_and_cert_chain_pem.write_to_path(folder / "s3-grpc.pem")
    if (done := folder / "complete").exists():
        return
    password, s3_key = secrets.token_hex(24), secrets.token_hex(24)
    authority = trustme.CA(organization_name="ldsfit")  # its key is not kept, so it can sign nothing else
    credentials = [{"accessKey": "ldsfit", "secretKey": s3_key}]
    identity = {"name": "ldsfit", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    contents = {
        "api-key": secrets.token_urlsafe(32) + "\n",
        "ca.pem": authority.cert_pem.bytes().decode(),
        "member.pem": authority.issue_cert("ldsfit").private_key_and_cert_chain_pem.bytes().decode(),
        "postgres-password": password,
        "s3.json": json.dumps({"identities": [identity]}),
        "ldsfit_database_url": f"postgresql://ldsfit:{password}@postgres/ldsfit",
        "ldsfit_s3_access_key": "ldsfit",
        "ldsfit_s3_secret_key": s3_key,
    }
    for name, content in contents.items():
        (folder / name).touch(0o644 if name == "s3.json" else 0o600)  # the S3 server is another user
        (folder / name).write_text(content)
    done.touch()


if __name__ == "__main__":
    write_secrets(Path(sys.argv[1]))
