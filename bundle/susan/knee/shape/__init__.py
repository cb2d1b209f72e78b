"""The statistical shape model of the knee.

The *knee frame* holds a right knee of mean size, with the joint's centre at the origin and the axes of world space:
x is lateral, y anterior and z superior. A *pose* takes world millimetres to that frame, by a turn, a scale and perhaps
a mirror. A bone's *warp* then takes points of the frame to the *template*, the mean knee.
"""
