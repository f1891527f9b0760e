package file

import (
	"context"
	"log/slog"
	"time"
)

// WatchOptions configure [File.Watch]. A nil *WatchOptions means the defaults.
type WatchOptions struct {
	// Interval is how often the file is read. The default is a second.
	Interval time.Duration

	// OnReload is told of each version of the file that changed a limit, was
	// refused, or followed one that was refused. After an error the old limits
	// are still in force. The default logs to [slog.Default]: a refusal as an
	// error, and counters that start afresh as a warning.
	OnReload func(changes []Change, err error)
}

// Watch reloads the file whenever its content changes, until ctx ends. Run it
// in a goroutine of its own.
//
// It reads the path anew each time, so it follows a write in place, an editor's
// rename and a Kubernetes ConfigMap's symlink swap alike, on any file system. A
// version is taken once it has read the same twice in a row, so that a file in
// the middle of being saved is not mistaken for a shorter one. A change is
// therefore in force within two intervals.
func (f *File) Watch(ctx context.Context, opts *WatchOptions) {
	w := watcher{file: f, report: f.log}
	interval := time.Second
	if opts != nil && opts.Interval > 0 {
		interval = opts.Interval
	}
	if opts != nil && opts.OnReload != nil {
		w.report = opts.OnReload
	}
	// A ticker that had fallen behind would fire twice in quick succession.
	timer := time.NewTimer(interval)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			if changes, news, err := w.poll(); news {
				w.report(changes, err)
			}
			timer.Reset(interval)
		}
	}
}

// A version is what one read of the file gave.
type version struct {
	content, failure string
	seen             bool
}

type watcher struct {
	file    *File
	report  func([]Change, error)
	last    version
	refused version // reported once, and not again while it lasts
}

func (w *watcher) poll() (changes []Change, news bool, err error) {
	f := w.file
	f.mu.Lock()
	defer f.mu.Unlock()
	content, err := read(f.path)
	now := version{content: content, seen: true}
	if err != nil {
		now.failure = err.Error()
	}
	steady := now == w.last
	w.last = now
	if !steady || now == w.refused {
		return nil, false, nil
	}
	if err == nil && content != f.content {
		changes, err = f.install(content)
	}
	if err != nil {
		w.refused = now
		return nil, true, err
	}
	mended := w.refused.seen
	w.refused = version{}
	return changes, mended || len(changes) > 0, nil
}

func (f *File) log(changes []Change, err error) {
	switch {
	case err != nil:
		slog.Error("weir: limits file refused; the old limits stay in force", "path", f.path, "error", err)
	case len(changes) == 0:
		slog.Info("weir: limits file is valid again", "path", f.path)
	}
	for _, c := range changes {
		level := slog.LevelInfo
		if c.Fresh {
			level = slog.LevelWarn
		}
		slog.Log(context.Background(), level, "weir: limit changed", "path", f.path, "change", c.String())
	}
}
