package control

// BrokenBuild is a way in which an Image can be broken: a hollow machine that
// builds another image from it fails.
const BrokenBuild = "build"
