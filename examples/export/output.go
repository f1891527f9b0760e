package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"

	"github.com/weirkit/weir/transport/batch"
	"github.com/weirkit/weir/transport/paginate"
)

const progressVersion = 1

// progress is the content of the .resume file. It ties a resume point to the exact
// bytes that precede it, which is what makes a crash harmless: rows are flushed
// before it is replaced, and the next run cuts off whatever lies past Bytes.
type progress struct {
	Version int                  `json:"version"`
	Next    paginate.ResumePoint `json:"next"`
	Rows    int64                `json:"rows"`
	Failed  int64                `json:"failed"`
	Bytes   int64                `json:"bytes"`
	CRC     uint32               `json:"crc32"`
}

// An output is the file of rows and the record of how far it is good.
type output struct {
	file   *os.File
	record string
	saved  progress
}

func openOutput(path string) (*output, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	o := &output{file: file, record: path + ".resume"}
	if err = lock(file); err != nil {
		err = fmt.Errorf("%s is being written by another export: %w", path, err)
	} else {
		err = o.recover()
	}
	if err != nil {
		o.close()
		return nil, err
	}
	return o, nil
}

// close has no error to report, since commit has flushed every row.
func (o *output) close() { _ = o.file.Close() }

// recover brings the file back to the last commit. It cuts nothing from a file
// that it cannot prove to be its own.
func (o *output) recover() error {
	path := o.file.Name()
	info, err := o.file.Stat()
	if err != nil {
		return err
	}
	data, err := os.ReadFile(o.record)
	switch {
	case errors.Is(err, fs.ErrNotExist) && info.Size() == 0:
		return o.save(progress{Version: progressVersion})
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s exists, and there is no %s to go on from; remove it or choose another -out", path, o.record)
	case err != nil:
		return err
	}
	if o.saved, err = parseProgress(data); err != nil {
		return fmt.Errorf("%s cannot be read: %w; to start again, remove it and %s", o.record, err, path)
	}
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, io.LimitReader(o.file, o.saved.Bytes)); err != nil {
		return err
	}
	if info.Size() < o.saved.Bytes || sum.Sum32() != o.saved.CRC || o.saved.Next.Done() && info.Size() > o.saved.Bytes {
		return fmt.Errorf("%s has changed since it was written; restore it, or to start again remove it and %s", path, o.record)
	}
	return o.file.Truncate(o.saved.Bytes)
}

func parseProgress(data []byte) (progress, error) {
	p := progress{Rows: -1, Failed: -1, Bytes: -1}
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &p); err != nil {
		return p, err
	}
	switch {
	case p.Version != progressVersion:
		return p, fmt.Errorf("it has version %d, not %d", p.Version, progressVersion)
	case p.Rows < 0 || p.Failed < 0 || p.Bytes < 0 || p.Next == paginate.ResumePoint{} && p.Bytes > 0:
		return p, errors.New("it lacks one of next, rows, failed and bytes")
	}
	return p, nil
}

// commit adds a page's rows, and then records the point after them.
func (o *output) commit(results []batch.Result[json.RawMessage, row], next paginate.ResumePoint) error {
	p := o.saved
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for _, r := range results {
		if r.Err != nil {
			return r.Err
		}
		if err := encoder.Encode(r.Value); err != nil {
			return err
		}
		if p.Rows++; r.Value.Error != "" {
			p.Failed++
		}
	}
	if _, err := o.file.WriteAt(lines.Bytes(), p.Bytes); err != nil {
		return err
	}
	if err := o.file.Sync(); err != nil {
		return err
	}
	p.Next, p.Bytes, p.CRC = next, p.Bytes+int64(lines.Len()), crc32.Update(p.CRC, crc32.IEEETable, lines.Bytes())
	return o.save(p)
}

// save replaces the record in one step, so that a crash leaves the old or the new.
func (o *output) save(p progress) error {
	file, err := os.OpenFile(o.record+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(p), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), o.record); err != nil {
		return err
	}
	o.saved = p
	return nil
}
