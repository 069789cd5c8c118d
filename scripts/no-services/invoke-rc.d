#!/bin/sh
# Debian's packages start and enable their services through these four commands. The scripts put
# this folder first in dpkg's PATH, so that neither happens and the host's policy needs no change.
# This one and deb-systemd-invoke would start a service.
exit 0
