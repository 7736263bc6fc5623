package gpu

import "embed"

//go:embed all:readers/arm64
var readers embed.FS
