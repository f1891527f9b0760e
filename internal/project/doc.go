// Package project has only tests, which hold rules about the repository as a
// whole: what each package may import, and that the manual is true to the code.
package project
