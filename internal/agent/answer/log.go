package answer

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
)

// ReadLog returns the last lines of a log or, given a cursor from an earlier
// call, the whole lines that have come since. A log that has been emptied or
// replaced meanwhile is read from its start.
func ReadLog(log io.ReaderAt, size int64, tail int, cursor string) (lines wire.LogLines, next string, err error) {
	start := max(size-wire.MaxLogBytes, 0)
	if cursor != "" {
		if _, err := fmt.Sscanf(cursor, "%d:", &start); err != nil || start < 0 || start > size || cursorAt(log, start) != cursor {
			start = 0
		}
	}
	text := make([]byte, min(size-start, wire.MaxLogBytes))
	n, err := log.ReadAt(text, start)
	if err != nil && !errors.Is(err, io.EOF) {
		return lines, "", err
	}
	text = text[:n]
	// A line that is still being written waits, unless it alone fills a part.
	if whole := bytes.LastIndexByte(text, '\n') + 1; cursor != "" && (whole > 0 || n < wire.MaxLogBytes) {
		text = text[:whole]
	}
	lines.Lines = []string{}
	for line := range strings.Lines(string(text)) {
		lines.Lines = append(lines.Lines, strings.ToValidUTF8(strings.TrimRight(line, "\r\n"), "\ufffd"))
	}
	if cursor == "" {
		if start > 0 && len(lines.Lines) > 1 {
			lines.Lines = lines.Lines[1:] // Its start is missing.
		}
		tail = min(max(tail, 0), wire.MaxLogLines)
		lines.Cut = start > 0 && len(lines.Lines) < tail
		lines.Lines = lines.Lines[max(len(lines.Lines)-tail, 0):]
	}
	return lines, cursorAt(log, start+int64(len(text))), nil
}

// cursorAt names an offset together with the bytes that lead up to it.
func cursorAt(log io.ReaderAt, offset int64) string {
	before := make([]byte, min(offset, 256))
	_, _ = log.ReadAt(before, offset-int64(len(before))) // A failure gives a cursor that matches nothing.
	return fmt.Sprintf("%d:%08x", offset, crc32.ChecksumIEEE(before))
}

// ReadLogFile is ReadLog for a file. One that does not exist yet is empty.
func ReadLogFile(path string, tail int, cursor string) (wire.LogLines, string, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return ReadLog(strings.NewReader(""), 0, tail, cursor)
	} else if err != nil {
		return wire.LogLines{}, "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return wire.LogLines{}, "", err
	}
	return ReadLog(file, info.Size(), tail, cursor)
}
