package jobrecord

import (
	"bytes"
	"encoding/json"
)

// JSON is [json.Marshal] without the escapes for HTML, which would make a payload
// up to six times its size.
func JSON(v any) ([]byte, error) {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	if err := e.Encode(v); err != nil {
		return nil, err
	}
	return b.Bytes()[:b.Len()-1], nil
}
