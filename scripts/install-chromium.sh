#!/bin/sh
# Prints the path of a Chromium for the browser tests, and installs Debian's if there is none.
# Set CHROMIUM to choose another build.
set -eu

find_chromium() {
    for name in ${CHROMIUM:+"$CHROMIUM"} chromium chromium-browser google-chrome; do
        command -v "$name" && return 0
        if [ "$name" = "${CHROMIUM:-}" ]; then
            echo "CHROMIUM is $name, which is not a program" >&2
            exit 1
        fi
    done
    return 1
}

find_chromium && exit 0
if ! command -v apt-get >/dev/null; then
    echo "No Chromium was found. Install one, and put it on PATH or its path in CHROMIUM" >&2
    exit 1
fi
[ "$(id -u)" = 0 ] && sudo= || sudo=sudo
{
    $sudo apt-get update
    $sudo env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y --no-install-recommends chromium fonts-dejavu-core fonts-liberation
} >&2
find_chromium
