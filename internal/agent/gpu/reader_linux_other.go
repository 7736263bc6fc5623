//go:build linux && !arm64

package gpu

import "embed"

//go:embed all:readers/amd64
var readers embed.FS
