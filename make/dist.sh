#!/bin/sh
# Usage: dist.sh VERSION OS/ARCH...
# Fills dist/ with an archive for each platform, a Debian package for each Linux one, and checksums.
set -eu
umask 022
version=$1
shift
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

archive() {
	name=redrive_${version}_${os}_$arch
	mkdir "$stage/$name"
	cp -R "$binary" README.md docs "$stage/$name/"
	tar -C "$stage" -czf "dist/$name.tar.gz" "$name"
}

debian_package() {
	root=$stage/debian-$arch
	install -D -m 755 "$binary" "$root/usr/bin/redrive"
	install -D -m 644 -t "$root/lib/systemd/system" packaging/redrive.service
	install -D -m 644 -t "$root/usr/share/doc/redrive" README.md
	cp -R docs "$root/usr/share/doc/redrive/"
	install -D -m 755 -t "$root/DEBIAN" packaging/debian/postinst packaging/debian/prerm packaging/debian/postrm
	mkdir -p "$root/usr/share/bash-completion/completions"
	bin/redrive completion bash >"$root/usr/share/bash-completion/completions/redrive"
	sed -e "s/@VERSION@/$version/" -e "s/@ARCH@/$arch/" -e "s/@SIZE@/$(du -sk "$root" | cut -f1)/" \
		packaging/debian/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "dist/redrive_${version}_$arch.deb" >/dev/null
}

rm -rf dist
mkdir dist
for platform in "$@"; do
	os=${platform%/*} arch=${platform#*/}
	binary=$stage/$os-$arch/redrive
	echo "Building $platform"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.release=$version" -o "$binary" ./cmd/redrive
	archive
	if [ "$os" != linux ]; then
		continue
	elif command -v dpkg-deb >/dev/null; then
		debian_package
	else
		echo "dpkg-deb is missing, so there is no Debian package for $arch." >&2
	fi
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum redrive_*; else shasum -a 256 redrive_*; fi | tee SHA256SUMS
