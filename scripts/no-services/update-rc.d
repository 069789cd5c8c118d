#!/bin/sh
# Register a new init script as disabled. One that is registered stays as it is.
[ "$2" != defaults ] || set -- "$1" defaults-disabled
exec /usr/sbin/update-rc.d "$@"
