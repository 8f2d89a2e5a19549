#!/bin/sh
# Usage: need.sh postgresql|chromium|nginx|pgbouncer|npm
# Installs the program through the system's package manager, unless it is there already.
set -eu
program=$1

have_postgresql() { bin/findpostgres; }

have_chromium() {
	[ -n "${REDRIVE_CHROMIUM:-}" ] && return
	for name in chromium chromium-browser google-chrome google-chrome-stable; do
		command -v "$name" && return
	done
	[ -d "/Applications/Google Chrome.app" ] || [ -d /Applications/Chromium.app ]
}

have_nginx() { command -v nginx; }
have_pgbouncer() { command -v pgbouncer; }
have_npm() { command -v npm; }

as_root() {
	echo "+ $*"
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

"have_$program" >/dev/null 2>&1 && exit

for manager in apt-get dnf pacman brew none; do
	command -v "$manager" >/dev/null && break
done
if [ "$manager" = none ]; then
	echo "$program is missing, and so are apt-get, dnf, pacman and brew. Install it, then run make again." >&2
	exit 1
fi

echo "$program is missing; installing it with $manager."
case $manager:$program in
apt-get:*)
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$program"
	;;
dnf:postgresql) as_root dnf install -y postgresql-server ;;
dnf:*) as_root dnf install -y "$program" ;;
pacman:*) as_root pacman -S --needed --noconfirm "$program" ;;
brew:postgresql) brew install postgresql@17 ;;
brew:npm) brew install node ;;
brew:chromium) brew install --cask google-chrome ;;
brew:*) brew install "$program" ;;
esac

if ! "have_$program" >/dev/null; then
	echo "$manager did not provide a usable $program. Install it another way, then run make again." >&2
	exit 1
fi
