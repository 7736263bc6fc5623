package load

// ImagePath returns an image as a loaded cluster of that project spells it, or
// false if the text is no image.
func ImagePath(image, project string) (string, bool) { return imagePath(image, project) }
