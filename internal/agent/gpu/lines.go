package gpu

import (
	"bufio"
	"errors"
	"io"
)

// longestLine is far beyond any series or kernel record.
const longestLine = 16 << 10

// eachLine calls take with each line and its end, which only the last can lack.
// A line that is too long is passed over, and counted.
func eachLine(r io.Reader, limit int64, take func(line []byte)) (skipped int, err error) {
	lines := bufio.NewReaderSize(r, longestLine)
	for long := false; ; {
		line, err := lines.ReadSlice('\n')
		if limit -= int64(len(line)); limit < 0 {
			return skipped, errTooLong
		}
		full := errors.Is(err, bufio.ErrBufferFull)
		switch {
		case full && !long:
			skipped++
		case !long && len(line) > 0:
			take(line)
		}
		if long = full; errors.Is(err, io.EOF) {
			return skipped, nil
		} else if err != nil && !full {
			return skipped, err
		}
	}
}

var errTooLong = errors.New("it is too long")
