package bench

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirkit/weir"
	"github.com/weirkit/weir/policy"
)

const valkeyLogPeriod = 24 * time.Hour

// valkeySortedSet is the usual sliding log: a member for each request, scored by
// its time. It counts requests only, as amounts would have to be summed one by one.
const valkeySortedSet = `
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - ARGV[1])
if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[2]) then return 0 end
redis.call('ZADD', KEYS[1], now, ARGV[3])
redis.call('PEXPIRE', KEYS[1], ARGV[1] / 1000)
return 1`

// A valkeyLog is one way to keep sliding logs. fill gives a key n requests,
// spread evenly over the last half of the period.
type valkeyLog struct {
	name string
	open func(b *testing.B, site valkeySite) (fill func(key string, n int) error, allow valkeyAllow)
}

func valkeyLogTime(now time.Time, i, n int) time.Time {
	return now.Add(-valkeyLogPeriod / 2 / time.Duration(n) * time.Duration(n-i))
}

func valkeyWeirLog(name string, resolution time.Duration) valkeyLog {
	return valkeyLog{name, func(b *testing.B, site valkeySite) (func(string, int) error, valkeyAllow) {
		ctx, limiter := context.Background(), site.weir(b)
		limit := policy.SlidingLog("log", valkeyPlenty, valkeyLogPeriod).WithResolution(resolution)
		fill := func(key string, n int) error {
			past, now := make([]weir.Spend, n), time.Now()
			for i := range past {
				past[i] = weir.Spend{At: valkeyLogTime(now, i, n), Cost: 1}
			}
			return limiter.Backfill(ctx, limit, key, past...)
		}
		return fill, func(key string) (bool, error) {
			d, err := limiter.Allow(ctx, limit.Charge(key, 1))
			return d.Allowed, err
		}
	}}
}

func valkeySortedSetLog() valkeyLog {
	return valkeyLog{"sorted_set", func(b *testing.B, site valkeySite) (func(string, int) error, valkeyAllow) {
		ctx, client, script := context.Background(), site.goRedis(b), redis.NewScript(valkeySortedSet)
		var serial atomic.Int64
		member := func() string { return fmt.Sprintf("%016x", serial.Add(1)) }
		fill := func(key string, n int) error {
			members, now := make([]redis.Z, n), time.Now()
			for i := range members {
				members[i] = redis.Z{Score: float64(valkeyLogTime(now, i, n).UnixMicro()), Member: member()}
			}
			return client.ZAdd(ctx, key, members...).Err()
		}
		return fill, func(key string) (bool, error) {
			return script.Run(ctx, client, []string{key}, valkeyLogPeriod.Microseconds(), valkeyPlenty, member()).Bool()
		}
	}}
}

func valkeyFill(b *testing.B, fill func(string, int) error, logs, entries int) (keys []string) {
	for i := range logs {
		keys = append(keys, "user:"+strconv.Itoa(i))
		if err := fill(keys[i], entries); err != nil {
			b.Fatal(err)
		}
	}
	return keys
}

// valkeyLogCost times one caller's admissions on logs of a length. There are
// enough logs that none grows by more than a tenth.
func valkeyLogCost(b *testing.B, entries int) {
	site := valkeyStandalone(b)
	for _, log := range []valkeyLog{valkeyWeirLog("weir", 0), valkeySortedSetLog()} {
		b.Run(log.name, func(b *testing.B) {
			site.flush(b)
			fill, allow := log.open(b, site)
			keys := valkeyFill(b, fill, b.N*10/entries+1, entries*9/10)
			site.measure(b, func() { valkeyDrive(b, 1, b.N, true, keys, allow) })
		})
	}
}

func BenchmarkValkeyLog1000(b *testing.B)   { valkeyLogCost(b, 1000) }
func BenchmarkValkeyLog10000(b *testing.B)  { valkeyLogCost(b, 10_000) }
func BenchmarkValkeyLog100000(b *testing.B) { valkeyLogCost(b, 100_000) }

// valkeyLogBytes reports the server's memory for each request that is logged,
// with keys and all. It fills once, whatever b.N is.
func valkeyLogBytes(b *testing.B, logs, entries int) {
	for _, log := range []valkeyLog{valkeyWeirLog("weir", 0), valkeyWeirLog("weir_10m_resolution", 10*time.Minute), valkeySortedSetLog()} {
		var perEntry float64
		b.Run(log.name, func(b *testing.B) {
			if perEntry == 0 {
				site := valkeyStandalone(b)
				fill, _ := log.open(b, site)
				valkeyFill(b, fill, logs, entries)
				perEntry = valkeyMemory(b, site) / float64(logs*entries)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(perEntry, "bytes/entry")
		})
	}
}

// valkeyMemory adds up what the server says that each key takes, unsampled.
func valkeyMemory(b *testing.B, site valkeySite) (total float64) {
	ctx, client := context.Background(), site.goRedis(b)
	keys, err := client.Keys(ctx, "*").Result()
	for i := 0; i < len(keys) && err == nil; i++ {
		var size int64
		size, err = client.MemoryUsage(ctx, keys[i], 0).Result()
		total += float64(size)
	}
	if err != nil {
		b.Fatal(err)
	}
	return total
}

func BenchmarkValkeyLogBytes(b *testing.B)           { valkeyLogBytes(b, 100, 1000) }
func BenchmarkValkeyLogBytesMillion(b *testing.B)    { valkeyLogBytes(b, 1000, 1000) }
func BenchmarkValkeyLogBytesMillionX10(b *testing.B) { valkeyLogBytes(b, 1000, 10_000) }
