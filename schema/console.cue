package schema

// Console says what each person who signs in to the console may do. They get the
// highest role that any entry gives them. A change holds once it is merged.
#Console: {
	// people gives roles by verified email address, in quotes and in either case.
	// Default: none.
	people?: [#Email]: #Role
	// groups gives roles by the names in the provider's groups claim. Default: none.
	groups?: [string]: #Role
	// everyone is the role of anyone whom the provider signs in, which with a public
	// provider is the whole world. Default: none, and others see nothing.
	everyone?: #Role
}
