// Package zones finds a time zone by a name that a person typed.
package zones

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// irregular lists the words of the zone database that are not simply capitalised.
const irregular = "au es of ACT BajaNorte BajaSur CET CHAT ComodRivadavia CST6CDT DeNoronha DumontDUrville EasterIsland EET EST EST5EDT " +
	"GB GMT GMT0 HST IN LHI McMurdo MET MST MST7MDT NSW NZ PRC PST8PDT ROC ROK SU UCT US UTC WET"

var word = regexp.MustCompile(`[A-Za-z0-9]+`)

// Load returns the zone of an IANA name in any letter case. The zone's own name
// is spelled as the database spells it: it is part of a counter's identity, and
// must not depend on whether a replica's file system folds case.
func Load(name string) (*time.Location, error) {
	proper := word.ReplaceAllStringFunc(name, func(w string) string {
		for known := range strings.FieldsSeq(irregular) {
			if strings.EqualFold(w, known) {
				return known
			}
		}
		return strings.ToUpper(w[:1]) + strings.ToLower(w[1:])
	})
	switch proper {
	case "", "Local", "Localtime":
		return nil, fmt.Errorf("the zone %q may differ from one machine to the next; name one, such as Europe/Istanbul or UTC", name)
	}
	for _, spelling := range []string{proper, name} {
		if location, err := time.LoadLocation(spelling); err == nil {
			return location, nil
		}
	}
	if _, err := time.LoadLocation("Europe/Istanbul"); err != nil {
		return nil, fmt.Errorf("the zone %.64q cannot be loaded, as this machine has no zone database; import time/tzdata in the program", name)
	}
	return nil, fmt.Errorf("the zone %.64q is unknown; it must be an IANA name such as Europe/Istanbul, America/New_York or UTC", name)
}
