"""Stand in for systemd's notification socket: print each sender's pid and message."""

import socket
import struct
import sys

UCRED = struct.Struct("iII")


def main(path: str) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        listener.bind(path)
        while True:
            message, ancillary, _, _ = listener.recvmsg(4096, socket.CMSG_SPACE(UCRED.size))
            pid, _, _ = UCRED.unpack(ancillary[0][2])
            print(pid, message.decode(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
