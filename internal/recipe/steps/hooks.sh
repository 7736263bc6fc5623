# shellcheck shell=bash
# Installs the family's prolog and epilog: one program, which knows its part by its directory.
mkdir -p /etc/muster/{prolog,epilog}.d
if [[ -n $HOOK ]]; then
	for part in prolog epilog; do
		printf '%s' "$HOOK_TEXT" | put "/etc/muster/$part.d/10-$HOOK" 755
	done
fi
