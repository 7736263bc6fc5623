#!/usr/bin/env bash
# Builds a release in dist/: an archive for each platform, a .deb for each Linux one,
# and their checksums. make dist first fetches and builds what the programs embed.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

# A version must start with a digit for dpkg, and be the same for the same commit.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
described=$(git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo "v0.0.0+$SOURCE_DATE_EPOCH.$(git describe --always --dirty --exclude '*')")
version=${VERSION:-${described#v}}
platforms=${PLATFORMS:-linux-amd64 linux-arm64 darwin-amd64 darwin-arm64}

if [ ! -f internal/server/console/web/src/vendor/uPlot.esm.js ]; then
	echo "A release needs the console's charts; install npm, and run make dist." >&2
	exit 1
fi
for arch in amd64 arm64; do
	if [ ! -f "internal/agent/gpu/readers/$arch/dcgm" ] && [ -z "${WITHOUT_DCGM:-}" ]; then
		echo "A release's $arch agent must read DCGM; name a C compiler for Linux on $arch in CC_$arch, or set WITHOUT_DCGM=1." >&2
		exit 1
	fi
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf dist
mkdir -p dist "$work/agents" "$work/shared/completions"

build() { # PLATFORM PACKAGE OUTPUT
	GOOS=${1%-*} GOARCH=${1#*-} go build -ldflags="-s -w -X main.release=$version" -o "$3" "$2"
}

# A cluster's machines may have either architecture, whatever runs muster.
for arch in amd64 arm64; do
	build "linux-$arch" ./cmd/muster-agent "$work/agents/muster-agent-linux-$arch"
done

git ls-files -z README.md LICENSE docs deploy clusters ':!*.go' | tar --null -T - -cf - | tar -C "$work/shared" -xf -
go build -o "$work/muster" ./cmd/muster
for shell in bash zsh fish; do
	"$work/muster" completion "$shell" >"$work/shared/completions/muster.$shell"
done
{
	printf '== Go\n\n' && cat "$(go env GOROOT)/LICENSE"
	printf '\n== uPlot\n\n' && cat internal/server/console/web/src/vendor/uPlot.LICENSE.txt
	for os in linux darwin; do
		CGO_ENABLED=1 GOOS=$os go list -e -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/... ./internal/agent/gpu/dcgm/reader
	done | sort -u | while read -r module dir; do
		printf '\n== %s\n\n' "$module"
		find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -print0 | sort -z | xargs -0 cat
	done
} >"$work/shared/THIRD-PARTY-LICENSES"

deb() { # ARCH DIRECTORY
	local root=$work/deb-$1
	mkdir -p "$root"/{DEBIAN,usr/bin,usr/lib/muster,usr/share/doc/muster}
	# muster finds its agents beside its real file.
	cp "$2"/muster* "$root/usr/lib/muster/"
	ln -s ../lib/muster/muster "$root/usr/bin/muster"
	cp -R "$2"/{README.md,THIRD-PARTY-LICENSES,docs,deploy,clusters} "$root/usr/share/doc/muster/"
	cp "$2/LICENSE" "$root/usr/share/doc/muster/copyright"
	sed -i 's|/usr/local/bin/|/usr/bin/|' "$root/usr/share/doc/muster/deploy/muster.service"
	install -D -m 644 "$2/completions/muster.bash" "$root/usr/share/bash-completion/completions/muster"
	install -D -m 644 "$2/completions/muster.zsh" "$root/usr/share/zsh/vendor-completions/_muster"
	install -D -m 644 "$2/completions/muster.fish" "$root/usr/share/fish/vendor_completions.d/muster.fish"
	cat >"$root/DEBIAN/control" <<END
Package: muster
Version: $version
Architecture: $1
Maintainer: ${MAINTAINER:-The muster project}
Section: admin
Priority: optional
Installed-Size: $(du -sk --apparent-size "$root/usr" | cut -f1)
Recommends: ca-certificates, git, openssh-client
Description: GPU training clusters run from a Git repo
 muster keeps Slurm and Kubernetes clusters equal to what CUE files say,
 without killing the jobs on them.
END
	dpkg-deb --root-owner-group -Zgzip --build "$root" "dist/muster_${version}_$1.deb" >/dev/null
}

for platform in $platforms; do
	name=muster-$version-$platform
	cp -R "$work/shared" "$work/$name"
	cp "$work"/agents/* "$work/$name/"
	build "$platform" ./cmd/muster "$work/$name/muster"
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -cf - "$name" | gzip -n >"dist/$name.tar.gz"
	if [[ $platform == linux-* ]]; then
		deb "${platform#*-}" "$work/$name"
	fi
done
cd dist
sha256sum -- * | tee "$work/sums"
mv "$work/sums" SHA256SUMS
