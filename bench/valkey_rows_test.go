package bench

import "testing"

func BenchmarkValkeyKeys(b *testing.B) {
	valkeyLoad{callers: 64, keys: 10_000}.compare(b, valkeyStandalone(b), valkeyOneLimit())
}

func BenchmarkValkeyKeysX10(b *testing.B) {
	valkeyLoad{callers: 640, keys: 100_000}.compare(b, valkeyStandalone(b), valkeyOneLimit())
}

func BenchmarkValkeyHotKey(b *testing.B) {
	valkeyLoad{callers: 512, keys: 1}.compare(b, valkeyStandalone(b), valkeyOneLimit())
}

func BenchmarkValkeyHotKeyX10(b *testing.B) {
	valkeyLoad{callers: 5120, keys: 1}.compare(b, valkeyStandalone(b), valkeyOneLimit())
}

func BenchmarkValkeyOneCaller(b *testing.B) {
	valkeyLoad{callers: 1, keys: 10_000}.compare(b, valkeyStandalone(b), valkeyOneLimit())
}

func BenchmarkValkeyOneCallerX10(b *testing.B) {
	valkeyLoad{callers: 1, keys: 100_000}.compare(b, valkeyStandalone(b), valkeyOneLimit())
}

func BenchmarkValkeyBank(b *testing.B) {
	valkeyLoad{callers: 64, keys: 10_000}.compare(b, valkeyStandalone(b), valkeyThreeLimits())
}

func BenchmarkValkeyBankX10(b *testing.B) {
	valkeyLoad{callers: 640, keys: 100_000}.compare(b, valkeyStandalone(b), valkeyThreeLimits())
}

func BenchmarkValkeyFlood(b *testing.B) {
	valkeyLoad{callers: 512, keys: 1, refused: true}.compare(b, valkeyStandalone(b), valkeyOneLimit())
}

func BenchmarkValkeyFloodX10(b *testing.B) {
	valkeyLoad{callers: 5120, keys: 1, refused: true}.compare(b, valkeyStandalone(b), valkeyOneLimit())
}

func BenchmarkClusterKeys(b *testing.B) {
	valkeyLoad{callers: 64, keys: 10_000}.compare(b, valkeyCluster(b), valkeyOneLimit())
}

func BenchmarkClusterKeysX10(b *testing.B) {
	valkeyLoad{callers: 640, keys: 100_000}.compare(b, valkeyCluster(b), valkeyOneLimit())
}

func BenchmarkClusterHotKey(b *testing.B) {
	valkeyLoad{callers: 512, keys: 1}.compare(b, valkeyCluster(b), valkeyOneLimit())
}

func BenchmarkClusterHotKeyX10(b *testing.B) {
	valkeyLoad{callers: 5120, keys: 1}.compare(b, valkeyCluster(b), valkeyOneLimit())
}

func BenchmarkClusterOneCaller(b *testing.B) {
	valkeyLoad{callers: 1, keys: 10_000}.compare(b, valkeyCluster(b), valkeyOneLimit())
}

func BenchmarkClusterOneCallerX10(b *testing.B) {
	valkeyLoad{callers: 1, keys: 100_000}.compare(b, valkeyCluster(b), valkeyOneLimit())
}

func BenchmarkClusterBank(b *testing.B) {
	valkeyLoad{callers: 64, keys: 10_000}.compare(b, valkeyCluster(b), valkeyThreeLimits())
}

func BenchmarkClusterBankX10(b *testing.B) {
	valkeyLoad{callers: 640, keys: 100_000}.compare(b, valkeyCluster(b), valkeyThreeLimits())
}

func BenchmarkClusterFlood(b *testing.B) {
	valkeyLoad{callers: 512, keys: 1, refused: true}.compare(b, valkeyCluster(b), valkeyOneLimit())
}

func BenchmarkClusterFloodX10(b *testing.B) {
	valkeyLoad{callers: 5120, keys: 1, refused: true}.compare(b, valkeyCluster(b), valkeyOneLimit())
}
